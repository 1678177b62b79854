import { Inject, Module, type OnModuleDestroy } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Agent } from './agent.js';

/**
 * Stops the app's agents before any provider is destroyed, since running skills and the store still
 * use them. Nest destroys modules by their distance from the root, and global ones last.
 */
@Module({})
export class DrainModule implements OnModuleDestroy {
  constructor(@Inject(ModulesContainer) private readonly modules: ModulesContainer) {
    for (const module of modules.values()) {
      if (module.metatype === DrainModule) module.distance = -1;
    }
  }

  async onModuleDestroy(): Promise<void> {
    const agents = [...this.modules.values()].flatMap(
      (module) => (module.providers.get(Agent)?.instance as Agent | undefined) ?? [],
    );
    await Promise.all(agents.map((agent) => agent.stop()));
  }
}
