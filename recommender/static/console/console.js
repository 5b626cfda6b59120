// Form submission and labels, and the inspector's highlighting.

// Highlights the listing under the pointer in every recommender's list.
function highlightListing(event) {
  const id = event.target.closest("li")?.dataset.listing;
  for (const entry of event.currentTarget.querySelectorAll("li")) {
    entry.classList.toggle("c-same", entry.dataset.listing === id);
  }
}

// A second click would send a file again, or discard the response that shows a new key.
function disableSubmit(event) {
  event.target.querySelector("button.c-main").disabled = true;
  event.target.querySelector("progress").hidden = false;
}

// A multipart body has no modification times, which date the item rows without updated_at.
function recordModifiedTimes({ target: form }) {
  const times = Array.from(form.elements.tables.files, (file) => [file.name, file.lastModified]);
  form.elements.modified_times.value = JSON.stringify(Object.fromEntries(times));
}

// Unfold gives the two inputs of a date and time no label.
function labelDateTimeInput(input) {
  input.ariaLabel = `${input.name.replace(/_\d$/, "").replaceAll("_", " ")}: ${input.placeholder}`;
}

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll(".vDateField, .vTimeField").forEach(labelDateTimeInput);
  document.querySelector(".c-lists")?.addEventListener("mouseover", highlightListing);
  document.querySelector("form[data-submit-once]")?.addEventListener("submit", disableSubmit);
  document.querySelector("[name=modified_times]")?.form.addEventListener("submit", recordModifiedTimes);
});

// Django's permission picker, which is built on load, labels an icon that has no role.
addEventListener("load", () => setTimeout(() => {
  for (const icon of document.querySelectorAll(".search-label-icon")) icon.role = "img";
}));
