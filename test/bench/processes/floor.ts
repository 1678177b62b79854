// What Nest costs by itself: a controller that returns the JSON of a finished send.
import { randomUUID } from 'node:crypto';
import { Body, Controller, HttpCode, Post } from '@nestjs/common';
import { answer } from './behaviour.js';
import { ready } from './control.js';
import { listen } from './nest-app.js';

@Controller('a2a')
class FloorController {
  @Post()
  @HttpCode(200)
  send(@Body() { id, params: { message } }) {
    const [taskId, contextId] = [randomUUID(), randomUUID()];
    const task = {
      id: taskId,
      contextId,
      status: { state: 'TASK_STATE_COMPLETED', timestamp: new Date().toISOString() },
      artifacts: [{ artifactId: randomUUID(), parts: [{ text: answer(message.parts[0].text) }] }],
      history: [{ ...message, taskId, contextId }],
    };
    return { jsonrpc: '2.0', id, result: { task } };
  }
}

const { port } = await listen({ controllers: [FloorController] });
ready({ port });
