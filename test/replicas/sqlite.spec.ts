import { startSqlite } from './backends.js';
import { Cluster } from './cluster.js';
import { restartCases } from './restart-cases.js';
import { sharingCases } from './sharing-cases.js';

describe('processes on one SQLite file', () => {
  const cluster = new Cluster(startSqlite);
  sharingCases(cluster);
  restartCases(cluster);
});
