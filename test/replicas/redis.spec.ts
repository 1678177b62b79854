import { describeWithRedis } from '../support/redis-server.js';
import { SERVERS } from './backends.js';
import { Cluster } from './cluster.js';
import { leaseCases } from './lease-cases.js';
import { outageCases } from './outage-cases.js';
import { restartCases } from './restart-cases.js';
import { sharingCases } from './sharing-cases.js';

describeWithRedis('replicas on Redis', () => {
  const cluster = new Cluster(SERVERS.redis);
  sharingCases(cluster);
  outageCases(cluster);
  leaseCases(cluster);
  restartCases(cluster);
});
