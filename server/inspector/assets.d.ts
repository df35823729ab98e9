/** The built inspector's files, in base64 by name. `vite.config.ts` generates the module. */
export declare const ASSETS: Record<string, string>;
