const figures = JSON.parse(document.getElementById("figures").textContent);
const narrow = matchMedia("(max-width: 700px)");

document.querySelectorAll("figure").forEach((element, number) => {
  const figure = figures[number];
  let drawn;

  function draw() {
    const layout = narrow.matches ? figure.narrow : figure.wide;
    const spec = { ...layout, datasets: { rows: figure.rows } };
    drawn?.then((earlier) => earlier.finalize());
    drawn = vegaEmbed(element.querySelector(".chart"), spec, { actions: false, renderer: "svg" });
  }

  async function save(format) {
    const link = document.createElement("a");
    link.href = await (await drawn).view.toImageURL(format, format === "png" ? 3 : 1);
    link.download = `${figure.name}.${format}`;
    link.click();
  }

  draw();
  narrow.addEventListener("change", draw);
  for (const button of element.querySelectorAll("button")) {
    button.addEventListener("click", () => save(button.value));
  }
});
