// Dispatches keyboard shortcuts, and keeps typed text from being read as shortcuts.
import { useEffectEvent, useLayoutEffect, useSyncExternalStore } from "react";

/** After a character that is no shortcut, single-key shortcuts stay off until typing pauses for this long. */
const TYPING_PAUSE_MS = 1000;

const shortcuts = new Map<string, (event: KeyboardEvent) => void>();
const suspensionListeners = new Set<() => void>();
let isSuspended = false;
let isFormInputActive = false;
let isLastPressEnterOrSpace = false;
let lastTyped = { key: "", timeStamp: -Infinity };

function setSuspended(value: boolean) {
  isSuspended = value;
  for (const listener of suspensionListeners) listener();
}

function subscribeToSuspension(listener: () => void) {
  suspensionListeners.add(listener);
  return () => void suspensionListeners.delete(listener);
}

export const useKeyboardSuspended = () => useSyncExternalStore(subscribeToSuspension, () => isSuspended);

export const wasLastPressEnterOrSpace = () => isLastPressEnterOrSpace;

/** Records that the user submitted or left the form, so its closing is expected. */
export function endFormInput() {
  isFormInputActive = false;
}

/** Call it before `form` is removed. If the user is still filling it in, keystrokes are discarded until Esc or a click. */
export function suspendKeyboardIfEditing(form: HTMLFormElement) {
  if (isFormInputActive && form.contains(document.activeElement)) setSuspended(true);
}

const isField = ({ target }: Event) => target instanceof Element && target.matches("input, textarea, select");

/** A Latin layout is matched by letter (AZERTY has Q where QWERTY has A), any other by physical key. */
function getShortcutName({ key, code, ctrlKey, metaKey, altKey, shiftKey }: KeyboardEvent) {
  const isNonLatin = /^[[\p{L}\p{M}]--\p{sc=Latin}]/v.test(key);
  const name = (isNonLatin && code.startsWith("Key") ? code.slice(3) : key).toLowerCase();
  const hasShift = shiftKey && /^[a-z]$/.test(name);
  return `${ctrlKey || metaKey ? "mod+" : ""}${altKey ? "alt+" : ""}${hasShift ? "shift+" : ""}${name}`;
}

function handleKeyDown(event: KeyboardEvent) {
  // Autofill dispatches a `keydown` without `key`.
  const { key = "", repeat, timeStamp } = event;
  const hasModifier = event.ctrlKey || event.metaKey;
  isLastPressEnterOrSpace = key === "Enter" || key === " ";
  if (key === "Escape") {
    endFormInput();
    setSuspended(false);
  }
  if (isSuspended) {
    event.stopPropagation();
    if (!hasModifier && !event.altKey && !/^F\d/.test(key)) event.preventDefault();
    return;
  }
  if (isField(event)) return;
  const isTyping = !hasModifier && timeStamp - lastTyped.timeStamp < TYPING_PAUSE_MS;
  const shortcut = !isTyping && key && shortcuts.get(getShortcutName(event));
  if (shortcut) {
    event.preventDefault();
    shortcut(event);
  } else if (key === "Tab" || key === "Escape") {
    lastTyped = { key, timeStamp: -Infinity };
  } else if (key === "Enter" || key === " ") {
    if (isTyping || (repeat && key === "Enter")) event.preventDefault();
    if (isTyping) lastTyped = { key, timeStamp };
  } else if (!hasModifier && /^\S$/u.test(key) && key !== lastTyped.key) {
    // A repeated key counts as a retry of the shortcut, and does not extend the suspension.
    lastTyped = { key, timeStamp };
  }
}

function handleFieldInput(event: Event) {
  if (!isField(event)) return;
  isFormInputActive = true;
  setSuspended(false);
}

function handlePointerDown({ target }: Event) {
  isLastPressEnterOrSpace = false;
  setSuspended(false);
  if (target instanceof Element && !target.closest("form")) endFormInput();
}

addEventListener("keydown", handleKeyDown, { capture: true });
addEventListener("pointerdown", handlePointerDown, { capture: true });
addEventListener("popstate", endFormInput);
for (const type of ["focusin", "input"]) addEventListener(type, handleFieldInput);

/** `keys` is a list such as `"d, shift+d"`, in which `mod` is Ctrl or Cmd. `callback` receives the one that matched. */
export function useShortcuts(
  keys: string,
  callback: (event: KeyboardEvent, name: string) => void,
  { enabled = true } = {},
) {
  const onShortcut = useEffectEvent(callback);
  useLayoutEffect(() => {
    const names = enabled ? keys.split(", ") : [];
    for (const name of names) shortcuts.set(name, (event) => onShortcut(event, name));
    return () => {
      for (const name of names) shortcuts.delete(name);
    };
  }, [keys, enabled]);
}
