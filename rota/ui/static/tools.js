// The buttons in the corner: the theme, and the link to what is on the page.

import { byId, fill } from "./dom.js";
import { link } from "./view.js";

const STORED = "rota theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

const isDark = () => (root.dataset.theme ?? (system.matches ? "dark" : "light")) === "dark";
const drawTheme = () => fill(byId("theme"), isDark() ? "Light" : "Dark");

/** A browser may deny storage. The choice then lasts until the page is reloaded. */
function useTheme(chosen) {
  if (chosen) root.dataset.theme = chosen;
  try {
    if (chosen) localStorage.setItem(STORED, chosen);
    else if (localStorage.getItem(STORED)) root.dataset.theme = localStorage.getItem(STORED);
  } catch {}
  drawTheme();
}

async function share({ currentTarget: button }) {
  const address = link({ pinned: true });
  try {
    await navigator.clipboard.writeText(address);
  } catch {
    return prompt("Copy this link", address); // plain HTTP has no clipboard
  }
  fill(button, "Copied");
  setTimeout(() => fill(button, "Copy link"), 1500);
}

useTheme();
system.addEventListener("change", drawTheme);
byId("theme").addEventListener("click", () => useTheme(isDark() ? "light" : "dark"));
byId("share").addEventListener("click", share);
