import type { ModulesContainer } from '@nestjs/core';
import { DEFAULT_NAME } from '../options/resolve-options.js';
import { discover, type MarkedMethod } from '../skills/nest/discovery.js';
import type { Mark } from '../skills/skill.decorators.js';
import { METHODS } from '../transports/json-rpc/methods.js';

/** What the roster knows of an agent. */
export interface Member {
  readonly name: string;
  readonly path: string;
  readonly rootCard?: boolean;
}

const rosters = new WeakMap<ModulesContainer, Roster>();

/** The agents of one app, and which skills are whose. */
export class Roster {
  private readonly members: Member[] = [];
  private methods: MarkedMethod[] | undefined;

  private constructor(private readonly modules: ModulesContainer) {}

  static of(modules: ModulesContainer): Roster {
    const roster = rosters.get(modules) ?? new Roster(modules);
    rosters.set(modules, roster);
    return roster;
  }

  add(member: Member): void {
    const refuse = (clashes: (other: Member) => unknown, why: string) => {
      if (this.members.some(clashes)) throw new Error(`A2AModule: ${why}`);
    };
    const { name, path, rootCard } = member;
    refuse(
      (other) => other.name === name,
      `two agents have ${name === DEFAULT_NAME ? 'no name' : `the name "${name}"`}. ` +
        'Give each its own name, and call forRoot once for each.',
    );
    refuse(
      (other) => other.path.toLowerCase() === path.toLowerCase(),
      `two agents have the path "${path || '/'}". Give each its own path.`,
    );
    refuse(
      (other) => rootCard && other.rootCard,
      'two agents have rootCard: true. Keep it on one.',
    );
    this.members.push(member);
  }

  /** Whether an agent serves the documents under `/.well-known/`. */
  holdsRoot(member: Member): boolean {
    const willing = this.members.filter(({ rootCard }) => rootCard !== false);
    const chosen = willing.find(({ rootCard }) => rootCard);
    return member === (chosen ?? willing.find(({ name }) => name === DEFAULT_NAME) ?? willing[0]);
  }

  /** The marked methods of an agent, each with that agent's marks alone. */
  methodsOf({ name }: Member): MarkedMethod[] {
    this.methods ??= discover(this.modules);
    return this.methods
      .map((method) => ({
        ...method,
        marks: method.marks.filter((mark) => this.agentsOf(mark, method.label).includes(name)),
      }))
      .filter(({ marks }) => marks.length > 0);
  }

  private agentsOf(mark: Mark, label: string): string[] {
    if (mark.kind === 'method' && METHODS.has(mark.name)) {
      throw new Error(`@A2AMethod on ${label}: "${mark.name}" is the protocol's own. Rename it.`);
    }
    const names = this.members.map(({ name }) => name);
    const { agent } = (mark.options as Mark['options'] | undefined) ?? {};
    if (agent === undefined && mark.kind === 'cancel') return this.agentsWith(mark.skillId, names);
    const wanted =
      agent === undefined ? [names.length === 1 ? names[0]! : DEFAULT_NAME] : [agent].flat();
    if (wanted.length > 0 && wanted.every((name) => names.includes(name))) return wanted;
    throw new Error(
      `${label} belongs to no agent. Set its option agent to one of: ${names.join(', ')}.`,
    );
  }

  /** A cancel hook that names no agent goes with its skill. */
  private agentsWith(skillId: string | undefined, names: string[]): string[] {
    const owners = this.methods!.flatMap(({ marks, label }) =>
      marks.flatMap((mark) =>
        mark.kind === 'skill' && mark.options.id === skillId ? this.agentsOf(mark, label) : [],
      ),
    );
    return owners.length > 0 ? owners : names;
  }
}
