import "./no-eval.js";
import { EffectView } from "../../../../nodes/domain/display.js";
import type { VersionView } from "../../../common/schemas/requests.js";

/** The author's view of the effect, if it is well formed. */
export const parseEffectView = ({ display }: VersionView) => EffectView.safeParse(display?.view).data;

export type View<Kind> = Extract<EffectView, { kind: Kind }>;
