import { type ReactNode, useId } from "react";
import type { Place } from "../host.js";
import { Link } from "./link.js";

interface PageHeaderProps {
  title: string;
  subtitle?: ReactNode;
  back?: { to: Place; label: string };
  actions?: ReactNode;
}

export function PageHeader({ title, subtitle, back, actions }: PageHeaderProps): ReactNode {
  return (
    <header className="tocsin-page-header">
      <div>
        {back && (
          <Link className="tocsin-back" to={back.to} optional>
            <span aria-hidden="true">← </span>
            {back.label}
          </Link>
        )}
        <h1>{title}</h1>
        {subtitle && <div className="tocsin-muted">{subtitle}</div>}
      </div>
      {actions && <div className="tocsin-row">{actions}</div>}
    </header>
  );
}

/** A titled panel. A Table or Pager that is its direct child runs from edge to edge. */
export function Card(props: { title?: string; actions?: ReactNode; children: ReactNode }): ReactNode {
  const { title, actions, children } = props;
  const titleId = useId();
  return (
    <section className="tocsin-card" aria-labelledby={title && titleId}>
      {(title || actions) && (
        <header className="tocsin-card-header">
          {title && <h2 id={titleId}>{title}</h2>}
          {actions}
        </header>
      )}
      {children}
    </section>
  );
}

/** Labelled values. Those that are undefined, false or "" are left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }): ReactNode {
  const known = Object.entries(facts).filter(([, value]) => value || value === 0);
  return (
    <dl className="tocsin-facts">
      {known.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
