// Uses the page as a reader would, and writes what was seen into it.
const seen = {}, text = selector => document.querySelector(selector).textContent;
const leadChart = [...charts][0], area = leadChart.over.getBoundingClientRect();
const point = (type, share) => leadChart.over.dispatchEvent(
  new PointerEvent(type, { clientX: area.left + share * area.width, clientY: area.top + 20, pointerId: 1, pointerType: "mouse" }));
const press = label => [...document.querySelectorAll("button")].find(button => button.textContent === label).click();
const settled = () => Promise.resolve().then(); // uPlot draws in a microtask

(async () => {
  await settled();
  seen.Paper = getComputedStyle(document.body).backgroundColor;
  seen.Overflow = Math.max(...[...document.querySelectorAll("td, th")].map(cell => cell.getBoundingClientRect().right)) - innerWidth;
  seen.Titles = [...document.querySelectorAll("figcaption")].map(title => title.textContent);

  point("pointerdown", 0.5);
  point("pointermove", 1.7);
  point("pointerup", 1.7);
  await settled();
  seen.Dragged = [...charts].map(u => [u.scales.x.min / whole[1], u.scales.x.max / whole[1]]);

  for (let i = 0; i < 12; i++) press("Zoom in");
  await settled();
  seen.Labels = leadChart.axes[0]._values;
  press("Show all");
  await settled();
  seen.Reset = leadChart.scales.x.max - leadChart.scales.x.min === whole[1];

  point("pointermove", 0.7);
  seen.Tip = text("#tip");
  press(report.rows.at(-1).name);
  await settled();
  seen.Detail = text("#detail");
  element(document.body, "output", encodeURIComponent(JSON.stringify(seen)));
})();
