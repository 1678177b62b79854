export { RedisTaskStore, type RedisTaskStoreOptions } from '../stores/redis/redis-task-store.js';
