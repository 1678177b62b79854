import { TaskPushNotificationConfig } from '@a2a-js/sdk';
import { GrpcTransport as V03Transport } from 'a2a-sdk-v03/client/grpc';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { call, startGrpcAgent } from './grpc-agent.js';

const receiver = createServer((request, response) =>
  request.resume().on('end', () => response.end()),
);
let agent, url;

beforeAll(async () => {
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  url = `http://127.0.0.1:${receiver.address().port}/hook`;
  agent = await startGrpcAgent({ options: { push: { allowHosts: ['127.0.0.1'] } } });
});

afterAll(() => void receiver.close());

it('a 1.0 client creates, gets, lists and deletes a webhook', async () => {
  const taskId = (await agent.send('hi')).id;
  const name = { tenant: '', taskId, id: 'hook' };
  const config = {
    taskId,
    id: 'hook',
    url,
    token: 't',
    authentication: { scheme: 'Bearer', credentials: 'c' },
  };
  const respond = async (method, request) => (await call(agent.v1, method, request)).response;
  const list = async () =>
    (await respond('listTaskPushNotificationConfigs', { ...name, pageSize: 0, pageToken: '' }))
      .configs;
  const created = await respond(
    'createTaskPushNotificationConfig',
    TaskPushNotificationConfig.fromJSON(config),
  );
  expect(created).toMatchObject({ taskId, id: 'hook', url, authentication: { scheme: 'Bearer' } });
  expect(await respond('getTaskPushNotificationConfig', name)).toMatchObject({
    taskId,
    id: 'hook',
    url,
  });
  expect(await list()).toMatchObject([{ id: 'hook', url }]);
  expect(await respond('deleteTaskPushNotificationConfig', name)).toEqual({});
  expect(await list()).toEqual([]);
});

it('a 0.3 client does the same, with a webhook that has no id', async () => {
  const client = new V03Transport({ endpoint: agent.address });
  const { id } = await agent.send('hi');
  const name = { id, pushNotificationConfigId: 'default' };
  const webhook = { url, authentication: { schemes: ['Bearer'] } };
  const expected = { taskId: id, pushNotificationConfig: { ...webhook, id: 'default' } };
  const config = { taskId: id, pushNotificationConfig: { ...webhook, id: '' } };
  expect(await client.setTaskPushNotificationConfig(config)).toMatchObject(expected);
  expect(await client.getTaskPushNotificationConfig(name)).toMatchObject(expected);
  expect(await client.listTaskPushNotificationConfig({ id })).toMatchObject([expected]);
  await client.deleteTaskPushNotificationConfig(name);
  expect(await client.listTaskPushNotificationConfig({ id })).toEqual([]);
});
