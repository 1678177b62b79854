import { Injectable, Module } from '@nestjs/common';
import { A2AModule, AgentSkill, InputData } from 'a2a-nest';
import { IsPositive, IsString } from 'class-validator';

class Route {
  @IsString() from!: string;
  @IsString() to!: string;
  @IsPositive() km!: number;
}

/** Rough figures: straight-line speed, and the hours spent before and after. */
const WAYS = [
  { name: 'car', kmPerHour: 70, waitingHours: 0 },
  { name: 'train', kmPerHour: 130, waitingHours: 1 },
  { name: 'plane', kmPerHour: 700, waitingHours: 3 },
];

@Injectable()
class Adviser {
  @AgentSkill({ id: 'advise', description: 'Estimates how long each way of travelling takes' })
  async *advise(@InputData() { from, to, km }: Route) {
    yield `${from} to ${to} is ${km} km.\n`;
    for (const { name, kmPerHour, waitingHours } of WAYS) {
      yield `By ${name}: about ${Math.ceil(waitingHours + km / kmPerHour)} h.\n`;
    }
  }
}

const card = { name: 'Adviser', description: 'Compares ways to travel', version: '1.0.0' };

/** An agent that takes data, and streams text. */
@Module({ imports: [A2AModule.forRoot({ card, auth: 'none' })], providers: [Adviser] })
export class AdviserModule {}
