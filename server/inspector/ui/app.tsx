import { KeyboardOff, SearchX, TriangleAlert, WifiOff } from "lucide-react";
import { lazy, Suspense, useEffect, useState } from "react";
import { ErrorBoundary } from "react-error-boundary";
import { Link, Route, Switch, useLocation } from "wouter";
import type { User } from "../../../nodes/domain/schemas.js";
import { AccountMenu, Shortcuts } from "./account/menus.js";
import { getPasswordLinkToken, PasswordLinkPage } from "./account/password-link.js";
import { RequiredPasswordChange, UserConflict } from "./account/session.js";
import { SignIn } from "./account/sign-in.js";
import { getTabUserId, HAS_BUILT_IN_IDENTITY, useCurrentUser, useOffline } from "./api.js";
import { useChangeStream } from "./changes.js";
import { InboxPage } from "./inbox/page.js";
import logo from "./mark.svg";
import { useKeyboardSuspended } from "./parts/keys.js";
import { Alert, EmptyState, Loading, QueryBoundary } from "./parts/layout.js";
import { deleteOtherUsersDrafts } from "./request/draft.js";

const RequestPage = lazy(() => import("./request/page.js"));
const RecordPage = lazy(() => import("./request/record.js"));
const ThreadListPage = lazy(() => import("./thread/list.js"));
const ThreadPage = lazy(() => import("./thread/page.js"));
const HistoryPage = lazy(() => import("./history/page.js"));
const AccessPage = lazy(() => import("./history/access.js"));
const OverviewPage = lazy(() => import("./admin/overview.js"));
const PeoplePage = lazy(() => import("./admin/people.js"));

function OfflineBanner() {
  const offline = useOffline();
  return (
    offline && (
      <p className="offline warn" role="alert">
        <WifiOff /> You are offline, or the service is not responding. This page may be out of date. Retrying…
      </p>
    )
  );
}

function KeyboardSuspension() {
  return (
    useKeyboardSuspended() && (
      <p className="offline overlay warn" role="status">
        <KeyboardOff /> The form closed while you were filling it in, so keys are ignored. Press Esc or click to
        continue.
      </p>
    )
  );
}

function Navigation({ me }: { me: User }) {
  const [path] = useLocation();
  const pages = { "/": "Inbox", "/threads": "Threads", "/history": "History", "/overview": "Overview" };
  const admin = HAS_BUILT_IN_IDENTITY && me.roles.includes("admin") && { "/people": "People" };
  return (
    <nav aria-label="Main">
      {Object.entries({ ...pages, ...admin }).map(([href, name]) => (
        <Link key={href} href={href} aria-current={href === path ? "page" : path.startsWith(`${href}/`) || undefined}>
          {name}
        </Link>
      ))}
    </nav>
  );
}

/** The router does not decode reserved characters such as `?` and `#`, so the id is read from the URL. */
const getLastPathSegment = () => decodeURIComponent(location.pathname.split("/").at(-1) as string);

const Pages = () => (
  <Switch>
    <Route path="/" component={InboxPage} />
    <Route path="/history" component={HistoryPage} />
    <Route path="/history/access" component={AccessPage} />
    <Route path="/overview" component={OverviewPage} />
    <Route path="/requests/:id">{({ id }) => <RequestPage id={id} />}</Route>
    <Route path="/requests/:id/record">{({ id }) => <RecordPage id={id} />}</Route>
    <Route path="/threads" component={ThreadListPage} />
    <Route path="/threads/:id">{() => <ThreadPage id={getLastPathSegment()} />}</Route>
    {HAS_BUILT_IN_IDENTITY && <Route path="/people" component={PeoplePage} />}
    <Route>
      <EmptyState page icon={SearchX} title="Not found">
        There is no such page.
      </EmptyState>
    </Route>
  </Switch>
);

const errorFallback = (
  <EmptyState page icon={TriangleAlert} title="This page cannot be shown">
    The service may have been updated, or the connection lost.{" "}
    <button type="button" className="link" onClick={() => location.reload()}>
      Reload
    </button>
  </EmptyState>
);

export function App() {
  const me = useCurrentUser();
  const [path] = useLocation();
  const passwordLinkToken = getPasswordLinkToken();
  const [confirmationPath, setConfirmationPath] = useState<string>();
  const signedOut = me.error?.status === 401;
  const tabUserId = getTabUserId() ?? "";
  const user = !signedOut && me.data?.id === tabUserId ? me.data : undefined;
  useChangeStream(Boolean(user && !user.mustChangePassword));
  useEffect(() => void scrollTo(0, 0), [path]);
  useEffect(() => void (user && deleteOtherUsersDrafts(user)), [user]);
  return (
    <>
      <header className="top">
        <div className="top-row">
          <Link href="/" className="brand">
            <img src={logo} alt="" /> Countersign
          </Link>
          {user && !user.mustChangePassword && <Navigation me={user} />}
          {user && (
            <div className="top-end">
              <Shortcuts />
              <AccountMenu me={user} />
            </div>
          )}
        </div>
        <OfflineBanner />
        <KeyboardSuspension />
      </header>
      <main>
        {confirmationPath === path && (
          <div className="page narrow" role="status">
            <Alert tone="good">Your password was changed.</Alert>
          </div>
        )}
        {passwordLinkToken ? (
          <PasswordLinkPage token={passwordLinkToken} />
        ) : signedOut ? (
          <SignIn />
        ) : (
          <QueryBoundary page query={me}>
            {({ id, mustChangePassword }) => {
              if (id !== tabUserId) return <UserConflict tabUserId={tabUserId} userId={id} />;
              if (mustChangePassword) return <RequiredPasswordChange onChanged={() => setConfirmationPath(path)} />;
              return (
                <ErrorBoundary key={path} fallback={errorFallback}>
                  <Suspense fallback={<Loading />}>
                    <Pages />
                  </Suspense>
                </ErrorBoundary>
              );
            }}
          </QueryBoundary>
        )}
      </main>
    </>
  );
}
