// Progressive enhancement: every page works without this script.

const HOUR = 3600;
const DAY = 24 * HOUR;
const URGENT_SECONDS = 6 * HOUR;

const forEachElement = (selector, callback) => document.querySelectorAll(selector).forEach(callback);

// Countdowns start from the server's value, so they do not depend on the client's clock.
const loadedAt = Date.now();

function formatTimeLeft(seconds) {
  const countUnits = (unit) => Math.floor(seconds / unit);
  if (seconds >= DAY) return `${countUnits(DAY)}d ${countUnits(HOUR) % 24}h`;
  if (seconds >= HOUR) return `${countUnits(HOUR)}h ${countUnits(60) % 60}m`;
  return seconds > 0 ? `${countUnits(60)}m ${seconds % 60}s` : "Ended";
}

function updateCountdowns() {
  const elapsedSeconds = Math.floor((Date.now() - loadedAt) / 1000);
  forEachElement("time[data-seconds-left]", (countdown) => {
    const secondsLeft = Math.max(0, countdown.dataset.secondsLeft - elapsedSeconds);
    countdown.textContent = formatTimeLeft(secondsLeft);
    countdown.classList.toggle("urgent", secondsLeft > 0 && secondsLeft < URGENT_SECONDS);
  });
}
updateCountdowns();
setInterval(updateCountdowns, 1000);

// An arrow key changes a closed <select> at once, so keyboard users submit with the form's button.
forEachElement("[data-auto-submit]", (field) => {
  let isUsingKeyboard = false;
  field.addEventListener("keydown", () => (isUsingKeyboard = true));
  field.addEventListener("pointerdown", () => (isUsingKeyboard = false));
  field.addEventListener("change", () => isUsingKeyboard || field.form.submit());
});

// On a narrow screen, open facets would push the results out of view.
forEachElement(".facets", (facets) => (facets.open = !matchMedia("(max-width: 840px)").matches));

// Dismiss a card without leaving the page. If that fails, follow the form to see the error.
document.getElementById("dismiss")?.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.dataset.hasFailed) return;
  event.preventDefault();
  try {
    const body = new URLSearchParams(new FormData(form, button));
    const response = await fetch(form.action, { method: "POST", body, headers: { Accept: "application/json" } });
    const { message } = await response.json();
    const notice = Object.assign(document.createElement("p"), { className: "dismissed", textContent: message, tabIndex: -1 });
    button.closest(".card").replaceChildren(notice);
    notice.focus({ preventScroll: true });
  } catch {
    form.dataset.hasFailed = true;
    form.requestSubmit(button);
  }
});

forEachElement("[data-scroll-direction]", (button) => {
  const carousel = button.closest(".shelf").querySelector(".rail");
  button.hidden = carousel.scrollWidth <= carousel.clientWidth;
  button.addEventListener("click", () => {
    carousel.scrollBy({ left: button.dataset.scrollDirection * carousel.clientWidth, behavior: "smooth" });
  });
});

// Removing an image that fails to load reveals the placeholder behind it.
forEachElement(".picture img", (image) => {
  if (image.complete && !image.naturalWidth) image.remove();
  image.addEventListener("error", () => image.remove());
});

forEachElement(".departments [aria-current]", (link) => {
  link.parentElement.scrollLeft = link.offsetLeft - link.parentElement.clientWidth / 2;
});

// A page restored from the back-forward cache would not reflect the last click.
addEventListener("pageshow", (event) => event.persisted && location.reload());
