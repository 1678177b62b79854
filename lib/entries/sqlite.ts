export {
  SqliteTaskStore,
  type SqliteTaskStoreOptions,
} from '../stores/sql/sqlite/sqlite-task-store.js';
