import {
  type ArgumentsHost,
  Catch,
  Controller,
  Delete,
  type ExceptionFilter,
  Get,
  Inject,
  Options,
  Post,
  Req,
  Res,
  type Type,
  UseFilters,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { NestEndpoint } from './nest-endpoint.js';
import type { HostRequest, HostResponse } from './node-exchange.js';

/** The handlers of an agent's controller. Their paths are set once the options are known. */
export type Handler = 'post' | 'get' | 'delete' | 'document' | 'preflight';

/** Answers what global guards and interceptors throw, ahead of the host's own filters. */
@Catch()
class RefusalFilter implements ExceptionFilter {
  constructor(@Inject(NestEndpoint) private readonly endpoint: NestEndpoint) {}

  catch(thrown: unknown, host: ArgumentsHost): void {
    const http = host.switchToHttp();
    this.endpoint.refuse(thrown, http.getRequest(), http.getResponse());
  }
}

/**
 * A controller class for one agent: paths are metadata of the class, so agents cannot share one.
 * With only `@Req()` and `@Res()`, no global pipe or interceptor can change a request or a reply.
 */
export function agentController(): Type<Record<Handler, unknown>> {
  @Controller({ version: VERSION_NEUTRAL })
  @UseFilters(RefusalFilter)
  class A2AController {
    constructor(@Inject(NestEndpoint) private readonly endpoint: NestEndpoint) {}

    @Post()
    post(@Req() request: HostRequest, @Res() response: HostResponse) {
      return this.endpoint.serve(request, response);
    }

    @Get()
    get(@Req() request: HostRequest, @Res() response: HostResponse) {
      return this.endpoint.serve(request, response);
    }

    @Delete()
    delete(@Req() request: HostRequest, @Res() response: HostResponse) {
      return this.endpoint.serve(request, response);
    }

    @Get()
    document(@Req() request: HostRequest, @Res() response: HostResponse) {
      return this.endpoint.serve(request, response);
    }

    @Options()
    preflight(@Req() request: HostRequest, @Res() response: HostResponse) {
      return this.endpoint.serve(request, response);
    }
  }
  return A2AController;
}
