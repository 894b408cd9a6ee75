import { openPostgresStore } from "../../../server/store/postgres/index.js";
import { freshSchema } from "../../support/stores.js";
import { describeStoreContract } from "../contract/index.js";

describeStoreContract("PostgreSQL", () => openPostgresStore(freshSchema().url));
