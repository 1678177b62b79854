import 'reflect-metadata';
import { Injectable, type Type as Class } from '@nestjs/common';
import {
  type AgentContext,
  type AgentResponse,
  AgentSkill,
  Ctx,
  InputData,
  InputText,
  Reply,
} from 'a2a-nest';
import { Type } from 'class-transformer';
import { IsInt, IsString, Min, ValidateNested } from 'class-validator';
import { answer, ASK, words } from './behaviour.js';

class ItemDto {
  @IsString()
  sku: string;

  @IsInt()
  @Min(1)
  quantity: number;
}

class OrderDto {
  @ValidateNested({ each: true })
  @Type(() => ItemDto)
  items: ItemDto[];
}

@Injectable()
export class BenchSkills {
  /** The skill that the official SDK's agent has too. The others serve rows of ours alone. */
  @AgentSkill({ id: 'answer', description: 'Echoes, streams or asks', default: true })
  answer(@InputText() text: string, @Reply() response: AgentResponse) {
    return text === ASK ? response.inputRequired('And then?') : answer(text);
  }

  @AgentSkill({ id: 'words', description: "Streams at a model's pace" })
  words(@InputText() text: string) {
    const [count, seed, firstDueUs] = text.split(' ').map(Number);
    return words(count, seed, firstDueUs);
  }

  @AgentSkill({ id: 'weigh', description: "Gives a file's size" })
  weigh(@Ctx() context: AgentContext) {
    return `bytes ${Buffer.byteLength(context.parts[0].raw, 'base64')}`;
  }

  @AgentSkill({ id: 'recall', description: 'Reads the end of the conversation' })
  async recall(@Ctx() context: AgentContext) {
    return `messages ${(await context.conversation({ limit: 10 })).length}`;
  }

  @AgentSkill({ id: 'reread', description: 'Reads the whole conversation again and again' })
  async reread(@InputText() times: string, @Ctx() context: AgentContext) {
    let messages = 0;
    for (let left = Number(times); left > 0; left--) {
      messages += (await context.conversation({ limit: 1000 })).length;
    }
    return `messages ${messages}`;
  }

  @AgentSkill({ id: 'mirror', description: "Gives the message's parts back as an artifact" })
  async mirror(@Ctx() context: AgentContext, @Reply() response: AgentResponse) {
    await response.artifact({ parts: [...context.parts] });
    await response.done();
  }

  @AgentSkill({ id: 'order', description: 'Counts the items of an order' })
  order(@InputData() order: OrderDto) {
    return `items ${order.items.length}`;
  }
}

/** A provider with one skill and a DTO, as a large app has many. */
export function extraSkill(index: number): Class {
  @Injectable()
  class ExtraSkill {
    @AgentSkill({ id: `extra-${index}`, description: 'Counts the items of an order' })
    order(@InputData() order: OrderDto) {
      return `items ${order.items.length}`;
    }
  }
  return ExtraSkill;
}
