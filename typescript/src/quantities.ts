// Times and sizes, written as in a policy.

/** Seconds, or text such as `"250ms"`, `"10m"` or `"unlimited"`. */
export type Time = number | string;
/** Bytes, or text such as `"512M"` or `"unlimited"`. */
export type Size = number | string;

export const UNLIMITED = "unlimited";

const LONGEST_SECONDS = 1e9;
const NUMBER = String.raw`(\d+(?:\.\d*)?|\.\d+)\s*`;
const TIME_PARTS = new RegExp(String.raw`${NUMBER}([a-z]+)\s*`, "gy");
const SIZE = new RegExp(`^${NUMBER}(?:([kmgt])i?)?b?$`);
const TIME_UNITS: [RegExp, number][] = [
  [/^ms$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
];

function millisecondsIn(text: string): number {
  if (text === UNLIMITED) return Infinity;
  if (new RegExp(`^${NUMBER}$`).test(text)) return Number(text) * 1000;
  if (text.replace(TIME_PARTS, "")) return NaN;
  let sum = 0;
  for (const [, count, unit = ""] of text.matchAll(TIME_PARTS)) {
    sum += Number(count) * (TIME_UNITS.find(([names]) => names.test(unit))?.[1] ?? NaN);
  }
  return sum;
}

/** In whole milliseconds. Infinity stands for no limit. */
export function parseTime(time: Time, name: string): number {
  const milliseconds = typeof time === "number" ? time * 1000 : millisecondsIn(time.trim());
  if (!(milliseconds > 0)) {
    throw new RangeError(`${name}: expected a time above 0, such as 30, "1.5s" or "unlimited", not ${time}`);
  }
  return milliseconds > LONGEST_SECONDS * 1000 ? Infinity : Math.max(1, Math.round(milliseconds));
}

function bytesIn(text: string): number {
  if (text === UNLIMITED) return Infinity;
  const [, count, unit = " "] = SIZE.exec(text) ?? [];
  return Number(count) * 1024 ** " kmgt".indexOf(unit);
}

/** In bytes. Infinity stands for no limit. */
export function parseSize(size: Size, name: string): number {
  const bytes = Math.floor(typeof size === "number" ? size : bytesIn(size.trim().toLowerCase()));
  if (!(bytes > 0)) {
    throw new RangeError(
      `${name}: expected a size above 0, such as 4096, "512M" or "unlimited", not ${size}`,
    );
  }
  return bytes > Number.MAX_SAFE_INTEGER ? Infinity : bytes;
}

/** For a field of the protocol in which 0 means no limit. */
export function limitField(limit: number): bigint {
  return limit === Infinity ? 0n : BigInt(limit);
}
