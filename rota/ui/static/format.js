// Numbers and times as the page shows them. Times are UTC, as in the log's sentences.

const numbers = new Intl.NumberFormat("en");

export const number = (value) => numbers.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (fraction) => `${(100 * fraction).toFixed(2)}%`;
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export const day = (time) => time.slice(0, 10);
export const clock = (time) => time.slice(11, 19);
export const moment = (time) => `${day(time)} ${clock(time)}`;

/** The jump box puts a time of day on the point's date, so any other date must be shown. */
export const stamp = (time, today) =>
  today && day(time) === day(today) ? clock(time) : moment(time);

/** `PT1M30S` as `1m30s`. */
export const duration = (iso) => iso.replace(/[PT]/g, "").toLowerCase().replace(/^0d$/, "0s");

/** `AllocationPlaced` as `Allocation placed`. */
export const words = (type) => type.replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

/** `job:web` as `["job", "web"]`. A name may hold colons too. */
export function split(subject) {
  const colon = subject.indexOf(":");
  return [subject.slice(0, colon), subject.slice(colon + 1)];
}
