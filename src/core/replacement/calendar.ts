import { DateTime, IANAZone } from "luxon";
import { earliest } from "../model/time.ts";
import { expected } from "../model/typed.ts";

/** When lastcall may start work of its own: inside a maintenance window, and outside every freeze. */

export interface Window {
  /** As it was typed. */
  text: string;
  /** On which it opens. Monday is 1. */
  weekdays: readonly number[];
  /** By the clock on the wall, from midnight. One that closes the next day has a `closesAtMinute` past 1440. */
  opensAtMinute: number;
  closesAtMinute: number;
  zone: string;
}

export interface Freeze {
  text: string;
  firstDay: string;
  lastDay: string;
}

export interface Calendar {
  /** With none, any time will do. */
  windows: readonly Window[];
  freezes: readonly Freeze[];
}

const WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const EVERY_DAY = [1, 2, 3, 4, 5, 6, 7];
const DAY_MINUTES = 24 * 60;
const WINDOW = /^(?:([a-z][a-z, -]*?) )?(\d\d?:\d\d)-(\d\d?:\d\d)(?: (\S+))?$/i;

function refuseWindow(what: string): never {
  return expected(`${what}, as in "Mon-Thu 22:00-04:00 Europe/Berlin"`);
}

function weekdayOf(typed: string): number {
  const index = typed.length < 3 ? -1 : WEEKDAYS.findIndex((name) => name.startsWith(typed.toLowerCase()));
  return index === -1 ? refuseWindow(`days of the week, and ${typed || "an empty name"} is none`) : index + 1;
}

function weekdaysOf(typed: string | undefined): number[] {
  if (typed === undefined || /^daily$/i.test(typed)) return EVERY_DAY;
  return typed.split(/[, ]+/).flatMap((range) => {
    const [first = 1, last = first, ...rest] = range.split("-").map(weekdayOf);
    if (rest.length > 0) refuseWindow("a range of two days");
    return EVERY_DAY.filter((day) => (day - first + 7) % 7 <= (last - first + 7) % 7);
  });
}

function minuteOf(typed: string): number {
  const [hours = 0, minutes = 0] = typed.split(":").map(Number);
  const minute = hours * 60 + minutes;
  return minutes < 60 && minute <= DAY_MINUTES ? minute : refuseWindow("times from 00:00 to 24:00");
}

/** An abbreviation is refused: BST is also Bangladesh's, and EST never changes to summer time. */
function zoneOf(typed = "UTC"): string {
  if (/^(utc|gmt|z)$/i.test(typed)) return "UTC";
  return typed.includes("/") && IANAZone.isValidZone(typed) ? typed : refuseWindow("a time zone's full name, or UTC");
}

function parseWindow(text: string): Window {
  const [, days, from, to, zone] = WINDOW.exec(text) ?? [];
  if (from === undefined || to === undefined) refuseWindow("days, hours and a time zone");
  const [opensAtMinute, endMinute] = [minuteOf(from), minuteOf(to)];
  if (opensAtMinute === DAY_MINUTES || opensAtMinute === endMinute)
    refuseWindow("two different times, or 00:00-24:00 for a whole day");
  if (endMinute < opensAtMinute && opensAtMinute < 13 * 60 && /^[1-9]:/.test(to))
    refuseWindow(`a 24-hour clock, since ${to} could be in the afternoon (write 0${to} for the next morning)`);
  const closesAtMinute = endMinute > opensAtMinute ? endMinute : endMinute + DAY_MINUTES;
  return { text, weekdays: weekdaysOf(days), opensAtMinute, closesAtMinute, zone: zoneOf(zone) };
}

/** A comma parts two windows only after the hours of the first, since it also parts days. */
export function parseWindows(text: string): Window[] {
  const tidy = text.replace(/\s+/g, " ").replace(/ ?[-–] ?/g, "-");
  const texts = tidy
    .split(/;|(?<=:\d\d(?: [^ ,]+)? ?),/)
    .map((each) => each.trim())
    .filter(Boolean);
  return (texts.length > 0 ? texts : [""]).map(parseWindow);
}

export function parseFreezes(text: string): Freeze[] {
  const texts = text
    .split(/[,;]/)
    .map((each) => each.replace(/\s+/g, ""))
    .filter(Boolean);
  return (texts.length > 0 ? texts : [""]).map((each) => {
    const [firstDay = "", lastDay = firstDay, ...rest] = each.split("..");
    const isDay = (day: string): boolean => DateTime.fromFormat(day, "yyyy-MM-dd", { zone: "UTC" }).isValid;
    if (!isDay(firstDay) || !isDay(lastDay) || rest.length > 0 || lastDay < firstDay)
      expected("a first and a last day, as in 2026-12-20..2027-01-04");
    return { text: each, firstDay, lastDay };
  });
}

function atMinuteMs(day: DateTime, minute: number): number {
  const days = Math.floor(minute / DAY_MINUTES);
  return day
    .plus({ days })
    .set({ hour: Math.floor(minute / 60) % 24, minute: minute % 60 })
    .toMillis();
}

/** A change to summer time can swallow a short window whole, and the next is then a week later. */
const DAYS_AHEAD = 15;

function windowOpensAtMs({ weekdays, opensAtMinute, closesAtMinute, zone }: Window, fromMs: number): number {
  const today = DateTime.fromMillis(fromMs, { zone }).startOf("day");
  for (let days = -1; days <= DAYS_AHEAD; days++) {
    const day = today.plus({ days });
    if (!weekdays.includes(day.weekday)) continue;
    const opensAtMs = Math.max(fromMs, atMinuteMs(day, opensAtMinute));
    if (opensAtMs < atMinuteMs(day, closesAtMinute)) return opensAtMs;
  }
  return Infinity;
}

/** The first moment from `nowMs` on at which work may start. A freeze's days are those of the first window's zone. */
export function opensAtMs(calendar: Calendar, nowMs: number): number {
  const { windows, freezes } = calendar;
  const atMs = windows.length > 0 ? earliest(windows.map((window) => windowOpensAtMs(window, nowMs))) : nowMs;
  if (freezes.length === 0) return atMs;
  const zone = windows[0]?.zone ?? "UTC";
  const day = DateTime.fromMillis(atMs, { zone }).toISODate() ?? "";
  const freeze = freezes.find(({ firstDay, lastDay }) => firstDay <= day && day <= lastDay);
  return freeze ? opensAtMs(calendar, DateTime.fromISO(freeze.lastDay, { zone }).plus({ days: 1 }).toMillis()) : atMs;
}
