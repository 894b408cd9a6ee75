import { createRoot } from "react-dom/client";
import {
  DeadlineList,
  FireDetail,
  FireList,
  JobBuilder,
  JobDetail,
  JobList,
  Overview,
  PublicJobs,
  TocsinProvider,
  TopicList,
  useJobs,
} from "tocsin/react";
import "tocsin/react/styles.css";
import { SignIn, signOut, usePasswordDialog } from "./passwords.jsx";
import { href, navigate, usePlace } from "./router.js";
import { slots } from "./slots.jsx";
import "./style.css";

const { account } = await (await fetch("/api/session")).json();

const SCREENS = account
  ? {
      overview: Overview,
      jobs: JobList,
      job: JobDetail,
      newJob: JobBuilder,
      editJob: JobBuilder,
      fires: FireList,
      fire: FireDetail,
      topics: TopicList,
      deadlines: DeadlineList,
    }
  : { jobs: PublicJobs, job: JobDetail };
const MENU = { overview: "Overview", jobs: "Jobs", fires: "Fires", topics: "Topics", deadlines: "Deadlines" };

const hasPage = (screen) => Object.hasOwn(SCREENS, screen);
const links = { href: (place) => (hasPage(place.screen) ? href(place) : undefined), navigate };

/** A widget of the app's own, made from a hook. */
function StandingOrders() {
  const { data } = useJobs({});
  if (!data) return null;
  const active = data.jobs.filter((job) => !job.paused).length;
  return <p className="badge">Standing orders: {data.nextPageToken ? `${active} or more` : active}</p>;
}

function App() {
  const { screen, id, filters } = usePlace();
  const { confirm, dialog } = usePasswordDialog();
  const Screen = hasPage(screen) && SCREENS[screen];
  const onFiltersChange = (next, how) => navigate(href({ screen, id, filters: next }), how);
  return (
    <TocsinProvider baseUrl="/api/tocsin" links={links} confirm={confirm} slots={slots}>
      <header className="bar">
        <strong>The Bakery</strong>
        <nav>
          {Object.keys(MENU)
            .filter(hasPage)
            .map((name) => (
              <a key={name} href={`/${name}`} aria-current={name === screen ? "page" : undefined}>
                {MENU[name]}
              </a>
            ))}
        </nav>
        <StandingOrders />
        {account ? (
          <button type="button" className="button" onClick={signOut}>
            Sign out {account}
          </button>
        ) : (
          <a className="button" href="/signIn">
            Sign in
          </a>
        )}
      </header>
      <main>
        {Screen && <Screen id={id} filters={filters} onFiltersChange={onFiltersChange} />}
        {!Screen && (account ? <h1>No such page</h1> : <SignIn next={screen === "signIn" ? "/" : location.href} />)}
      </main>
      {dialog}
    </TocsinProvider>
  );
}

createRoot(document.getElementById("root")).render(<App />);
