"use strict";
// The page is whole without this script, which adds values on hover and the theme's button.

const tip = document.getElementById("tip");
const figures = [...document.querySelectorAll("figure")];

function linesOf(figure) {
  return figure.dataset.lines.split(";").map((line) =>
    line.split(" ").map((point) => {
      const [place, x, y] = point.split("|");
      return { place: Number(place), x, y };
    }));
}

function nearest(points, place) {
  return points.reduce((a, b) => (Math.abs(b.place - place) < Math.abs(a.place - place) ? b : a));
}

/// Whether a line has a point for this place, or has ended before it.
function reaches(points, place) {
  return place >= points[0].place - 0.2 && place <= points.at(-1).place + 0.2;
}

function moveCursors(figure, place) {
  for (const other of figures) {
    const follows = other === figure ||
      (figure?.dataset.axis === "time" && other.dataset.axis === "time");
    const cursor = other.querySelector(".cursor");
    cursor.style.visibility = follows ? "visible" : "hidden";
    cursor.setAttribute("x1", place);
    cursor.setAttribute("x2", place);
  }
}

function show(figure, lines, event) {
  const svg = figure.querySelector("svg");
  const box = svg.getBoundingClientRect();
  const pointer = ((event.clientX - box.left) / box.width) * svg.viewBox.baseVal.width;
  const { place, x } = nearest(lines.flat(), pointer);
  moveCursors(figure, place);

  const unit = figure.querySelector("figcaption span").textContent;
  tip.replaceChildren(x);
  figure.querySelectorAll(".legend span").forEach((key, index) => {
    if (!reaches(lines[index], place)) return;
    const { y } = nearest(lines[index], place);
    const value = document.createElement("b");
    value.textContent = y === "n/a" ? y : `${y} ${unit}`;
    tip.appendChild(document.createElement("div")).append(key.cloneNode(true), value);
  });
  tip.hidden = false;
  tip.style.left = "0";
  const fitsRight = event.clientX + 24 + tip.offsetWidth < innerWidth;
  tip.style.left = `${Math.max(4, event.clientX + (fitsRight ? 16 : -16 - tip.offsetWidth))}px`;
  tip.style.top = `${Math.max(4, event.clientY - tip.offsetHeight - 12)}px`;
}

function hide() {
  tip.hidden = true;
  moveCursors(null, 0);
}

for (const figure of figures) {
  const lines = linesOf(figure);
  const svg = figure.querySelector("svg");
  for (const type of ["pointermove", "pointerdown"]) {
    svg.addEventListener(type, (event) => show(figure, lines, event));
  }
  // A finger leaves as soon as it lifts, so its values stay until the page scrolls.
  svg.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hide());
}
addEventListener("scroll", hide);

const theme = document.getElementById("theme");
theme.hidden = false;
theme.addEventListener("click", () => document.documentElement.classList.toggle("flipped"));
