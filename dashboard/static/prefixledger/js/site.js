// What every page does: copy buttons, menus that close, and "/" to search.

document.addEventListener("click", async ({ target }) => {
  for (const menu of document.querySelectorAll(".dropdown[open]")) {
    menu.open = menu.contains(target);
  }
  const button = target.closest("[data-copy]");
  if (button) {
    const text = button.previousElementSibling;
    // Plain HTTP has no clipboard, but a selection can still be copied by hand.
    getSelection().selectAllChildren(text);
    await navigator.clipboard?.writeText(text.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    document.querySelector(".dropdown[open]")?.removeAttribute("open");
  } else if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.querySelector("#search")?.focus();
  }
});

// A diff opens at its first divergence, if that would otherwise be out of sight.
if (document.querySelector("[data-opens-at-divergence]") && !location.hash && !scrollY) {
  (document.querySelector(".caret") ?? document.querySelector("#divergence"))?.scrollIntoView({ block: "nearest" });
}
