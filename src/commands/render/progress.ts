import logUpdate from "log-update";
import { formatDuration, SECOND_MS } from "../../core/model/time.ts";
import { isTerminalLent } from "../../runtime/terminal-loan.ts";
import { hanging, paragraph, styled, type Terminal } from "./terminal.ts";

export interface ProgressState {
  stage: string;
  remaining: string;
  waitingFor: string | undefined;
}

/** On a terminal, a few lines that change in place. In a pipe, one line for each change. */
export class Progress {
  readonly #terminal: Terminal;
  readonly #startedAtMs = Date.now();
  #state: ProgressState | undefined;
  #ticker: NodeJS.Timeout | undefined;

  constructor(terminal: Terminal) {
    this.#terminal = terminal;
  }

  get elapsedMs(): number {
    return Date.now() - this.#startedAtMs;
  }

  show(state: ProgressState): void {
    const hasChanged = JSON.stringify(state) !== JSON.stringify(this.#state);
    this.#state = state;
    if (this.#terminal.isLive) {
      this.#ticker ??= setInterval(() => this.#draw(), SECOND_MS);
      this.#draw();
    } else if (hasChanged) {
      const { stage, remaining, waitingFor } = state;
      this.#terminal.say(
        styled(
          undefined,
          `[${this.#elapsed()}] ${stage}${remaining && `, ${remaining}`}${waitingFor ? `: ${waitingFor}` : ""}`,
        ),
      );
    }
  }

  /** A line that stays, above the ones that change. */
  note(text: string): void {
    this.pause();
    this.#terminal.say(paragraph(text));
  }

  /** Clears the way for other output. A later `show` starts again. */
  pause(): void {
    clearInterval(this.#ticker);
    this.#ticker = undefined;
    if (!this.#terminal.isLive) return;
    logUpdate.clear();
    logUpdate.done();
  }

  #elapsed(): string {
    return this.elapsedMs < SECOND_MS ? "0s" : formatDuration(this.elapsedMs);
  }

  #draw(): void {
    if (this.#state === undefined || isTerminalLent()) return;
    const { stage, remaining, waitingFor } = this.#state;
    const headline = [styled("bold", stage), remaining, styled("dim", this.#elapsed())].filter(Boolean).join("  ");
    logUpdate([headline, ...(waitingFor ? [hanging("  waiting  ", waitingFor, "dim")] : [])].join("\n"));
  }
}
