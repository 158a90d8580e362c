// Preloaded into a command, whose use of the machine can no longer be read once it has exited.
process.on("exit", () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  process.stderr.write(`usage ${(userCPUTime + systemCPUTime) / 1e6} ${maxRSS / 1024}\n`);
});
