import { startPostgres } from "../../support/postgres.mjs";

/** Provides the server on which each test makes a schema of its own. */
export default async function setup(project) {
  const given = process.env.TOCSIN_TEST_POSTGRES_URL;
  const server = given ? undefined : await startPostgres();
  project.provide("postgresUrl", given || server.url);
  return () => server?.close();
}
