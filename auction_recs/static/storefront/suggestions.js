// Turns the search box into an ARIA combobox that lists suggestions.

const DEBOUNCE_MILLISECONDS = 120;

function attachSuggestions(input, listbox) {
  let selectedIndex = -1; // -1 is the typed text
  let timer;
  let controller;

  function selectOption(index) {
    selectedIndex = index;
    [...listbox.children].forEach((option, optionIndex) => (option.ariaSelected = optionIndex === index));
    if (index < 0) input.removeAttribute("aria-activedescendant");
    else input.setAttribute("aria-activedescendant", listbox.children[index].id);
  }

  function showSuggestions(texts) {
    const createOption = (textContent, index) =>
      Object.assign(document.createElement("li"), { id: `suggestion-${index}`, role: "option", textContent });
    listbox.replaceChildren(...texts.map(createOption));
    listbox.hidden = !texts.length;
    input.ariaExpanded = !listbox.hidden;
    selectOption(-1);
  }

  function cancelRequest() {
    clearTimeout(timer);
    controller?.abort();
  }

  function closeSuggestions() {
    cancelRequest();
    showSuggestions([]);
  }

  async function loadSuggestions() {
    controller = new AbortController();
    const url = `${input.dataset.suggestionsUrl}?${new URLSearchParams({ q: input.value })}`;
    try {
      const response = await fetch(url, { signal: controller.signal });
      showSuggestions((await response.json()).suggestions);
    } catch (error) {
      if (error.name !== "AbortError") showSuggestions([]);
    }
  }

  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: false, autocomplete: "off" });
  input.setAttribute("aria-controls", listbox.id);
  input.addEventListener("blur", closeSuggestions);
  input.addEventListener("input", () => {
    if (!input.value.trim()) return closeSuggestions();
    cancelRequest();
    selectOption(-1);
    timer = setTimeout(loadSuggestions, DEBOUNCE_MILLISECONDS);
  });
  input.addEventListener("keydown", (event) => {
    if (listbox.hidden || event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const positionCount = listbox.children.length + 1;
    if (step) selectOption(((selectedIndex + 1 + step + positionCount) % positionCount) - 1);
    if (event.key === "Escape") closeSuggestions();
    if (step || event.key === "Escape") event.preventDefault();
    if (event.key === "Enter" && selectedIndex >= 0) input.value = listbox.children[selectedIndex].textContent;
  });
  listbox.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus in the input
  listbox.addEventListener("click", ({ target }) => {
    if (target.role !== "option") return;
    input.value = target.textContent;
    input.form.requestSubmit();
  });
}

attachSuggestions(document.querySelector("[data-suggestions-url]"), document.getElementById("suggestions"));
