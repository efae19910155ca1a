// Gives a slider to each number field that names a range. A range above zero is logarithmic.

for (const field of document.querySelectorAll("input[data-high]")) {
  const [low, high] = [Number(field.dataset.low), Number(field.dataset.high)];
  const [toSlider, toField] = low ? [Math.log10, (at) => Number((10 ** at).toPrecision(2))] : [Number, Number];
  const slider = Object.assign(document.createElement("input"), {
    type: "range",
    min: toSlider(low),
    max: toSlider(high),
    step: low ? 0.05 : 1,
    ariaLabel: `${field.labels[0].textContent}, as a slider`,
  });
  const follow = () => {
    slider.value = toSlider(Math.max(field.value, low));
    slider.ariaValueText = field.value;
  };
  slider.addEventListener("input", () => (slider.ariaValueText = field.value = toField(slider.value)));
  field.addEventListener("input", follow);
  field.after(slider);
  follow();
}
