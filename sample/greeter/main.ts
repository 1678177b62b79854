import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { A2AModule, AgentSkill, InputText } from 'a2a-nest';

@Injectable()
class Greeter {
  @AgentSkill({ id: 'greet', description: 'Greets you by name', examples: ['Ada'] })
  async *greet(@InputText() name: string) {
    yield 'Hello, ';
    yield `${name}!`;
  }
}

const card = { name: 'Greeter', description: 'Says hello', version: '1.0.0' };

@Module({
  imports: [A2AModule.forRoot({ card, auth: 'none', playground: true })],
  providers: [Greeter],
})
class AppModule {}

async function bootstrap() {
  const app = await NestFactory.create(AppModule);
  await app.listen(process.env.PORT ?? 3000, '127.0.0.1');
  console.log(`Try it at ${await app.getUrl()}/a2a/playground`);
}
void bootstrap();
