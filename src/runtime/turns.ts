/** Lets so many keys run a task at once. The others keep their places in a line, for as long as they go on asking. */
export class Turns<Key> {
  readonly #line = new Set<Key>();
  #free: number;
  #refused: Key | undefined;

  constructor(mostAtOnce: number) {
    this.#free = mostAtOnce;
  }

  take(key: Key): boolean {
    this.#line.add(key);
    const isDue = this.#due().includes(key);
    if (isDue) this.#free--;
    else this.#refused = key;
    return isDue;
  }

  giveBack(): void {
    this.#free++;
  }

  /** For when the key has had its chance to ask. Returns the keys whose turn it is. */
  after(key: Key): Key[] {
    if (this.#refused !== key) this.#line.delete(key);
    this.#refused = undefined;
    return this.#due();
  }

  #due(): Key[] {
    return this.#line.values().take(this.#free).toArray();
  }
}
