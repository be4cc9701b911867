export const queryOne = (selector) => document.querySelector(selector);
export const queryAll = (selector) => [...document.querySelectorAll(selector)];
export const setVisible = (selector, isVisible) => queryAll(selector).forEach((element) => (element.hidden = !isVisible));
export const setText = (selector, text) => queryOne(selector).textContent === text || (queryOne(selector).textContent = text);

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function chooseFile(onChosen) {
  const input = createElement("input", { type: "file" });
  input.onchange = () => input.files.length && onChosen(input.files[0]);
  input.click();
}

/** Replaces the options only if they changed, so that an open list stays open. */
export function setOptions(select, options, selectedValue) {
  if (select.dataset.offered !== JSON.stringify(options)) {
    select.dataset.offered = JSON.stringify(options);
    select.replaceChildren(...options.map(([value, text]) => createElement("option", { value }, text)));
  }
  if (select.value !== `${selectedValue}`) select.value = selectedValue;
}
