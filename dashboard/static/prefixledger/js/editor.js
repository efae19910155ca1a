// The editor's rows and buttons. The page stays put until a save has succeeded.
import { post } from "./preview.js";

const form = document.querySelector("#editor");
const problem = document.querySelector("#problem");
let unsaved = false;
let submitting = false;

function changed() {
  form.dispatchEvent(new Event("input"));
}

const ROW_ACTIONS = {
  up: (row) => row.previousElementSibling?.before(row),
  down: (row) => row.nextElementSibling?.after(row),
  remove: (row) => row.remove(),
};

form.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-add], [data-row]");
  if (!button) return;
  if (button.dataset.add) {
    const row = document.getElementById(button.dataset.add).content.firstElementChild.cloneNode(true);
    button.closest("section").querySelector("ul").append(row);
    row.querySelector("input:not([type=hidden]), select").focus();
  } else {
    ROW_ACTIONS[button.dataset.row](button.closest("li"));
    button.focus();
  }
  changed();
});

// Undo puts back the very elements that the fix replaced, so every field is exactly as it was.
function replaceFields(fields) {
  const previous = document.querySelector("#fields");
  previous.replaceWith(fields);
  const undo = fields.querySelector("[data-undo]");
  if (undo) {
    const fixed = valuesOf(fields);
    undo.addEventListener("click", () => {
      if (valuesOf(fields) !== fixed && !confirm("Undo also discards your edits since the fix.")) return;
      fields.replaceWith(previous);
      previous.querySelector("[data-undo], summary").focus();
      changed();
    });
    undo.focus();
    // The checks are about to be redrawn. Until then their button would offer the same fix again.
    form.querySelector("[value=fix]")?.remove();
  }
  changed();
}

function valuesOf(fields) {
  return JSON.stringify([...fields.querySelectorAll("[name]")].map((field) => field.value));
}

function report(text, signedOut = false) {
  problem.hidden = false;
  problem.querySelector("span").textContent = text;
  problem.querySelector("a").hidden = !signedOut;
  problem.scrollIntoView({ block: "nearest" });
}

async function submit(button) {
  const response = await post(form.action, new FormData(form, button));
  if (response.status === 201) {
    unsaved = false;
    return location.assign(response.headers.get("Location"));
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [fields, refusal] = [page.querySelector("#fields"), page.querySelector("#refusal")];
  if (fields) {
    replaceFields(fields);
  } else if (refusal) {
    report(refusal.textContent);
  } else if (response.redirected || response.status === 403) {
    report("Your sign-in has expired. Your typing is still here.", true);
  } else {
    report(`The server answered ${response.status}. Your typing is still here, so try again.`);
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (submitting) return;
  submitting = problem.hidden = true;
  submit(event.submitter)
    .catch(() => report("The server did not answer. Your typing is still here, so try again."))
    .finally(() => (submitting = false));
});

changed();
form.addEventListener("input", () => (unsaved = true));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
