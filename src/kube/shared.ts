import QuickLru from "quick-lru";

const recent = new QuickLru<string, unknown>({ maxSize: 2000 });

/** One copy of what replicas have in common, which is most of a pod. Nothing may change the value afterwards. */
export function shared<Value>(value: Value): Value {
  const key = JSON.stringify(value);
  if (!recent.has(key)) recent.set(key, value);
  return recent.get(key) as Value;
}
