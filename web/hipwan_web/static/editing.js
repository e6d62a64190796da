// Conveniences of the editors: guards against double clicks and lost input, line numbers, and links to a line.

const DOUBLE_CLICK_MS = 3000;

// The second of two saves would be refused, and its answer would hide that the first was not.
for (const form of document.querySelectorAll(".review form")) {
  form.addEventListener("submit", (event) => {
    if (form.ariaBusy) event.preventDefault();
    form.ariaBusy = "true";
    setTimeout(() => (form.ariaBusy = null), DOUBLE_CLICK_MS);
  });
}

// Confirming or rolling back leads to the history, which must not take the place of what was typed.
document.getElementById("probation").addEventListener("submit", (event) => {
  if (document.querySelector("[name^='was.']")) event.target.target = "_blank";
});

for (const text of document.querySelectorAll(".lines textarea")) {
  const frame = document.createElement("div");
  const numbers = document.createElement("pre");
  const hadFocus = document.activeElement === text;
  frame.className = "numbered";
  numbers.ariaHidden = "true";
  text.replaceWith(frame);
  frame.append(text, numbers);
  if (hadFocus) text.focus({ preventScroll: true });

  const follow = () => (numbers.scrollTop = text.scrollTop);
  const count = () => {
    numbers.textContent = text.value.split("\n").map((_, index) => index + 1).join("\n");
    follow();
  };
  text.addEventListener("input", count);
  text.addEventListener("scroll", follow);
  count();
}

for (const link of document.querySelectorAll("a[data-line]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const text = document.getElementById(link.hash.slice(1));
    const lines = text.value.split("\n");
    const index = Math.min(link.dataset.line, lines.length) - 1;
    const start = lines.slice(0, index).reduce((length, line) => length + line.length + 1, 0);
    text.focus();
    text.setSelectionRange(start, start + lines[index].length);
    text.scrollTop = index * parseFloat(getComputedStyle(text).lineHeight) - text.clientHeight / 2;
  });
}
