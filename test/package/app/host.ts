// An app with what real ones have: guards, a DTO, request scope and a global prefix.
import 'reflect-metadata';
import {
  type CanActivate,
  type ExecutionContext,
  Inject,
  Injectable,
  Module,
  Scope,
  UnauthorizedException,
  UseGuards,
} from '@nestjs/common';
import { NestFactory, REQUEST } from '@nestjs/core';
import { A2AModule, AgentSkill, InputData } from 'a2a-nest';
import { IsInt, Min } from 'class-validator';

interface HostRequest {
  headers: Record<string, string | undefined>;
  user?: { sub: string };
}

const requestOf = (context: ExecutionContext) => context.switchToHttp().getRequest<HostRequest>();

@Injectable()
class NameGuard implements CanActivate {
  canActivate(context: ExecutionContext) {
    const request = requestOf(context);
    const name = request.headers['x-name'];
    if (!name) throw new UnauthorizedException();
    request.user = { sub: name };
    return true;
  }
}

@Injectable()
class MembersGuard implements CanActivate {
  canActivate(context: ExecutionContext) {
    return requestOf(context).user?.sub !== 'guest';
  }
}

class BookingDto {
  @IsInt()
  @Min(1)
  seats!: number;
}

@Injectable({ scope: Scope.REQUEST })
class BookingSkills {
  private calls = 0;

  constructor(@Inject(REQUEST) private readonly request: HostRequest) {}

  @AgentSkill({ id: 'book', description: 'Books seats' })
  @UseGuards(MembersGuard)
  book(@InputData() booking: BookingDto) {
    return { ...booking, name: this.request.user?.sub, calls: ++this.calls };
  }
}

@Module({
  imports: [
    A2AModule.forRoot({
      card: { name: 'Bookings', description: 'Books seats', version: '1.0.0' },
      auth: {
        guards: [NameGuard],
        schemes: { name: { type: 'apiKey', in: 'header', name: 'X-Name' } },
      },
    }),
  ],
  providers: [BookingSkills],
})
class HostModule {}

export async function startHost() {
  const app = await NestFactory.create(HostModule, { logger: ['error'], abortOnError: false });
  app.setGlobalPrefix('api');
  await app.listen(0, '127.0.0.1');
  return app;
}
