// Prevents a control from acting on a press that was intended for the previously displayed element.
import { type ComponentProps, type RefObject, useEffect, useLayoutEffect, useRef, useState } from "react";
import { endFormInput } from "./keys.js";

/** How long a control must be displayed, unchanged, before it acts. It covers a double click and a reaction time. */
const GUARD_MS = 500;
const SHIFT_TOLERANCE_PX = 8;

const restartListeners = new Set<() => void>();
let linkTimer: ReturnType<typeof setTimeout> | undefined;
let pointerDownAt: number | undefined;

/** Disables every guarded control for `GUARD_MS`. Links have no `disabled`, so a style makes them ignore the pointer. */
export function restartGuards() {
  for (const restart of restartListeners) restart();
  const { classList } = document.documentElement;
  classList.add("guarded");
  clearTimeout(linkTimer);
  linkTimer = setTimeout(() => classList.remove("guarded"), GUARD_MS);
}

document.addEventListener("visibilitychange", restartGuards);
addEventListener("pointerdown", ({ timeStamp }) => (pointerDownAt = timeStamp), { capture: true });
for (const type of ["click", "pointercancel", "keydown"]) addEventListener(type, () => (pointerDownAt = undefined));

/** Restarts the guards whenever `content` changes. It identifies what the page's controls act on. */
export const useGuardedContent = (content: string) => useLayoutEffect(restartGuards, [content]);

/**
 * For a page that opened without being asked for. Returns true until no key or pointer has been pressed for twice
 * `GUARD_MS`, so that repeated presses that were meant for the previous page never reach this one.
 */
export function useAwaitingInputPause(isEnabled: boolean) {
  const [isAwaiting, setAwaiting] = useState(isEnabled);
  useEffect(() => {
    if (!isAwaiting) return;
    const controller = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    function restartTimer() {
      clearTimeout(timer);
      timer = setTimeout(setAwaiting, 2 * GUARD_MS, false);
    }
    for (const type of ["keydown", "pointerdown"]) {
      addEventListener(type, restartTimer, { capture: true, signal: controller.signal });
    }
    restartTimer();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [isAwaiting]);
  return isAwaiting;
}

function measurePosition(element: HTMLElement) {
  const { x, y } = element.getBoundingClientRect();
  return { x, y, pageX: x + scrollX, pageY: y + scrollY };
}

/** Scrolling changes only the viewport position, or for a sticky element only the page position. A shift changes both. */
const hasShifted = (from: ReturnType<typeof measurePosition>, to: typeof from) =>
  Math.hypot(to.x - from.x, to.y - from.y) > SHIFT_TOLERANCE_PX &&
  Math.hypot(to.pageX - from.pageX, to.pageY - from.pageY) > SHIFT_TOLERANCE_PX;

/** Counts in animation frames, which do not run in a hidden tab, so only time on screen enables the control. */
function useGuard(ref: RefObject<HTMLElement | null>) {
  const [isGuarded, setGuarded] = useState(true);
  const enabledAt = useRef(Infinity);
  useLayoutEffect(() => {
    const element = ref.current as HTMLElement;
    let position: ReturnType<typeof measurePosition> | undefined;
    let stableSince: number | undefined;
    function restart() {
      stableSince = undefined;
      enabledAt.current = Infinity;
      setGuarded(true);
    }
    let frame = requestAnimationFrame(function checkFrame() {
      const [now, current] = [performance.now(), measurePosition(element)];
      if (position && hasShifted(position, current)) restart();
      position = current;
      stableSince ??= now;
      if (now - stableSince >= GUARD_MS && enabledAt.current === Infinity) {
        enabledAt.current = now;
        setGuarded(false);
      }
      frame = requestAnimationFrame(checkFrame);
    });
    restartListeners.add(restart);
    return () => {
      cancelAnimationFrame(frame);
      restartListeners.delete(restart);
    };
  }, [ref]);
  return { isGuarded, enabledAt };
}

type Props = Omit<ComponentProps<"button">, "onClick" | "ref"> & {
  onPress: () => void;
  ref?: RefObject<HTMLButtonElement | null>;
};

/** The button for anything that changes data, or that opens or closes a form. */
export function GuardedButton({ onPress, disabled, autoFocus, ref: outerRef, ...props }: Props) {
  const innerRef = useRef<HTMLButtonElement>(null);
  const ref = outerRef ?? innerRef;
  const { isGuarded, enabledAt } = useGuard(ref);
  // A disabled button cannot take the focus.
  const isFocusPending = useRef(autoFocus);
  useEffect(() => {
    if (isGuarded || !isFocusPending.current) return;
    isFocusPending.current = false;
    if (document.activeElement === document.body) ref.current?.focus({ preventScroll: true });
  }, [isGuarded, ref]);
  return (
    <button
      type="button"
      {...props}
      ref={ref}
      disabled={disabled || isGuarded}
      data-guarded={(isGuarded && !disabled) || undefined}
      // Only Tab focuses it, and typing blurs it, so a Space or Enter within prose never presses it.
      onMouseDown={(event) => event.preventDefault()}
      onKeyDown={({ key, currentTarget }) => /^\S$/u.test(key) && currentTarget.blur()}
      onClick={(event) => {
        event.preventDefault();
        const pressedAt = (event.detail > 0 && pointerDownAt) || event.timeStamp;
        if (event.detail > 1 || pressedAt < enabledAt.current) return;
        restartGuards();
        endFormInput();
        onPress();
      }}
    />
  );
}
