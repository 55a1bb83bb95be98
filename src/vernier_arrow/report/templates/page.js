// The page is whole without this. It adds the choice of models, and the saving of figures.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function pick(boxes) {
  for (const element of all("[data-model]")) {
    element.style.display = boxes[element.dataset.model].checked ? "" : "none";
  }
  const count = boxes.filter((box) => box.checked).length;
  const shown = count === boxes.length ? `all ${count}` : `${count} of ${boxes.length}`;
  document.querySelector("#picker output").value = shown;
  document.querySelector("#picker").classList.toggle("narrowed", count < boxes.length);
}

async function save(figure, format) {
  const svg = figure.querySelector(".wide svg");
  const text = new XMLSerializer().serializeToString(svg);
  let address = `data:image/svg+xml,${encodeURIComponent(text)}`;
  if (format === "png") {
    const image = Object.assign(new Image(), { src: address });
    await image.decode();
    const [width, height] = [3 * image.width, 3 * image.height];
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    canvas.getContext("2d").drawImage(image, 0, 0, width, height);
    address = canvas.toDataURL();
  }
  const download = `${figure.dataset.name}.${format}`;
  Object.assign(document.createElement("a"), { href: address, download }).click();
}

const boxes = all("#picker input");
for (const box of boxes) box.addEventListener("change", () => pick(boxes));
for (const button of all("#picker button")) {
  button.addEventListener("click", () => {
    boxes.forEach((box, number) => (box.checked = ["", `${number}`].includes(button.value)));
    pick(boxes);
  });
}
for (const button of all(".save button")) {
  button.addEventListener("click", () => save(button.closest("figure"), button.value));
}
for (const element of all("[hidden]")) element.hidden = false;
