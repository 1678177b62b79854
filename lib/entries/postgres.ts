export {
  PostgresTaskStore,
  type PostgresTaskStoreOptions,
} from '../stores/sql/postgres/postgres-task-store.js';
