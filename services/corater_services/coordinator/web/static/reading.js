// Keyboard shortcuts and validation for the rating form. The form works without this script, and
// the coordinator validates every score.
const form = document.getElementById("scoring");
const fields = [...form.querySelectorAll("input[data-points]")];
const scoreField = document.getElementById("score");
const pointButtons = form.querySelectorAll(".points button");
const SCROLL_PIXELS_BY_KEY = { ArrowDown: 60, ArrowUp: -60 };
const RETRY_MILLISECONDS = 5000;

const getScalePoints = (field) => field.dataset.points.split(" ");
const findInvalidField = () => fields.find((field) => !field.validity.valid);

function validateField(field) {
  field.value = field.value.trim().replace(",", ".");
  // A point such as 1/3 may be typed rounded to two decimals.
  const matchesInput = (point) =>
    [point, Number(point).toFixed(2)].some((candidate) => +candidate === +field.value);
  const point = field.value && getScalePoints(field).find(matchesInput);
  field.setCustomValidity(point ? "" : `Give a score from ${field.dataset.scale}.`);
  if (field === scoreField) {
    for (const button of pointButtons) button.ariaPressed = button.value === point;
  }
}

// Selects the field's content, so that typing replaces a score that is being corrected.
function focusAndSelect(field, options) {
  field.focus(options);
  field.select();
}

for (const field of fields) {
  field.addEventListener("input", () => validateField(field));
  if (field.value) validateField(field);
}
focusAndSelect(fields[0], { preventScroll: true });

// A button only fills the field in, so that a double click cannot reach the next essay.
form.querySelector(".points")?.removeAttribute("hidden");
for (const button of pointButtons) {
  button.addEventListener("click", () => {
    scoreField.value = button.value;
    validateField(scoreField);
  });
  button.addEventListener("mousedown", (event) => event.preventDefault());
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isDigit = /^[0-9]$/.test(event.key);
  // Clicking in the essay, or on a heading, takes the focus away.
  const needsRefocus = isDigit
    ? !event.target.matches("input, textarea, select")
    : event.key === "Enter" && event.target.matches("body, aside");
  if (needsRefocus) focusAndSelect(findInvalidField() ?? scoreField);
  const field = document.activeElement;
  if (!fields.includes(field)) return;

  // A repeated digit is ignored only on a one-digit scale. On a longer one, 66 may be a typo for
  // 56, so it must fail validation and not become 6.
  const isRepeatedDigit =
    getScalePoints(field).every((point) => Math.abs(point) < 10) &&
    !getScalePoints(field).some((point) => point.startsWith(field.value + event.key)) &&
    field.selectionStart === field.value.length &&
    field.value.endsWith(event.key);
  if (event.key in SCROLL_PIXELS_BY_KEY) {
    event.preventDefault();
    scrollBy(0, SCROLL_PIXELS_BY_KEY[event.key]);
  } else if (event.key === "Escape") {
    field.value = "";
    validateField(field);
  } else if ((isDigit && isRepeatedDigit) || (event.repeat && (isDigit || event.key === "Enter"))) {
    event.preventDefault();
  } else if (event.key === "Enter" && field !== scoreField && field.validity.valid) {
    event.preventDefault();
    focusAndSelect(fields[fields.indexOf(field) + 1]);
  }
});

// Input is blocked while the form is being submitted, since it is meant for the next essay.
form.addEventListener("submit", (event) => {
  if (scoreField.readOnly) return event.preventDefault();
  const setReadOnly = (isReadOnly) => fields.forEach((field) => (field.readOnly = isReadOnly));
  setReadOnly(true);
  setTimeout(() => setReadOnly(false), RETRY_MILLISECONDS);
});
