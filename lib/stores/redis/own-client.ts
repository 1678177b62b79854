import type { Cluster, Redis, RedisOptions } from 'ioredis';

export function isCluster(client: Redis | Cluster): client is Cluster {
  return client.isCluster;
}

/** The pause before another attempt to connect. The store never gives up. */
export function retryDelay(attempt: number): number {
  return Math.min(attempt * 50, 1000);
}

/**
 * A client for the same servers as the user's, not yet connected, that sends a command at once or
 * not at all, and never twice. By default ioredis queues commands while Redis is down and resends
 * the unanswered ones, and a resent commit that was stored would be answered as stale.
 */
export function ownClient(template: Redis | Cluster): Redis | Cluster {
  const given = isCluster(template) ? template.options.redisOptions : template.options;
  const common = { lazyConnect: true, enableAutoPipelining: false, keyPrefix: '' };
  const connection = {
    ...common,
    autoResendUnfulfilledCommands: false,
    // This is what rejects the commands in flight as soon as the socket closes.
    maxRetriesPerRequest: 0,
    stringNumbers: false,
    // A server that vanishes closes no socket.
    socketTimeout: given?.socketTimeout ?? 10_000,
  } satisfies RedisOptions;

  if (!isCluster(template)) {
    return template.duplicate({
      ...connection,
      enableOfflineQueue: false,
      retryStrategy: retryDelay,
      // After a failover the socket may lead to what is now a replica.
      reconnectOnError: (error: Error) => error.message.includes('READONLY'),
    });
  }
  return template.duplicate([], {
    ...common,
    enableOfflineQueue: false,
    scaleReads: 'master',
    shardedSubscribers: false,
    retryDelayOnFailover: 0,
    retryDelayOnClusterDown: 0,
    clusterRetryStrategy: retryDelay,
    clusterNodeRetryStrategy: null,
    // With the ready check, commands would queue for a node while it loads its data.
    redisOptions: { ...given, ...connection, enableReadyCheck: false },
  });
}
