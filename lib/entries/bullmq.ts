export { BullMqTurnQueue, type BullMqTurnQueueOptions } from '../bullmq/bullmq-turn-queue.js';
