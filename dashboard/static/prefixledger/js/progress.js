// Updates the progress of running jobs every second, and reloads the page when they have ended.

const panel = document.querySelector("[data-progress-url]");

while (panel?.querySelector("[data-running]")) {
  await new Promise((resolve) => setTimeout(resolve, 1000));
  const response = await fetch(panel.dataset.progressUrl).catch(() => null);
  if (!response || response.status >= 500) continue; // The server may be restarting.
  const html = response.ok && !response.redirected ? await response.text() : "";
  panel.innerHTML = html;
  if (!panel.querySelector("[data-running]")) location.reload();
}
