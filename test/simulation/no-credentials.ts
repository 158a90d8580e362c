import { vi } from "vitest";

// Using this throws, so no simulation can look for real credentials.
vi.mock("@azure/identity", () => ({}));
