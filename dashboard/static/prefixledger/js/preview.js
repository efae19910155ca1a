// A form[data-preview] asks the server for its #preview again whenever it changes.

const form = document.querySelector("form[data-preview]");
const preview = document.querySelector("#preview");
const PAUSE = 250;
let timer;
let pending;

// Signing in again changes the CSRF token, so it is read anew each time.
export function post(url, data, signal) {
  const headers = { "X-CSRFToken": document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] };
  return fetch(url, { method: "POST", body: new URLSearchParams(data), headers, signal });
}

function request(signal) {
  if (form.method === "post") return post(form.dataset.preview, new FormData(form), signal);
  const fields = new URLSearchParams(new FormData(form));
  history.replaceState(null, "", `?${fields}`);
  return fetch(`${form.dataset.preview}?${fields}`, { signal });
}

async function refresh() {
  pending?.abort();
  const { signal } = (pending = new AbortController());
  const html = await request(signal).then((response) => response.text(), () => "");
  if (signal.aborted) return;
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("#preview");
  document.querySelector("#stale").hidden = Boolean(fresh);
  preview.removeAttribute("aria-busy");
  if (!fresh) return;
  preview.replaceChildren(...fresh.childNodes);
  document.dispatchEvent(new Event("previewed"));
}

form.addEventListener("input", () => {
  preview.setAttribute("aria-busy", "true");
  clearTimeout(timer);
  timer = setTimeout(refresh, PAUSE);
});
