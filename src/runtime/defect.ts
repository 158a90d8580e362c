/** lastcall's own mistake, as against a failure of something that it calls. */
export class Defect extends Error {}
