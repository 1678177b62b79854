import { describeWithPostgres } from '../support/postgres-server.js';
import { SERVERS } from './backends.js';
import { Cluster } from './cluster.js';
import { leaseCases } from './lease-cases.js';
import { outageCases } from './outage-cases.js';
import { restartCases } from './restart-cases.js';
import { sharingCases } from './sharing-cases.js';

describeWithPostgres('replicas on PostgreSQL', () => {
  const cluster = new Cluster(SERVERS.postgres);
  sharingCases(cluster);
  outageCases(cluster);
  leaseCases(cluster);
  restartCases(cluster);
});
