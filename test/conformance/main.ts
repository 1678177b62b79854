import 'reflect-metadata';
import { PLATFORMS, PROFILES, startConformanceAgent } from './agent.js';

function choose<T extends string>(variable: string, choices: Record<T, unknown>, usual: T): T {
  const choice = process.env[variable] ?? usual;
  if (Object.hasOwn(choices, choice)) return choice as T;
  console.error(`${variable} must be one of ${Object.keys(choices).join(', ')}, not "${choice}"`);
  process.exit(1);
}

const profile = choose<keyof typeof PROFILES>('PROFILE', PROFILES, 'v1');
const platform = choose<keyof typeof PLATFORMS>('PLATFORM', PLATFORMS, 'express');
const app = await startConformanceAgent(profile, platform, Number(process.env.PORT ?? 9999));
app.enableShutdownHooks();
console.log(`Conformance agent (${profile}, ${platform}) at ${await app.getUrl()}`);
