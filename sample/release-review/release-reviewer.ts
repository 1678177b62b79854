import { Injectable } from '@nestjs/common';
import { AgentContext, AgentResponse, AgentSkill, Ctx, InputData, Reply } from 'a2a-nest';
import { checkChangelog } from './changelog-checks.js';
import { FLAWED_RELEASE, READY_RELEASE } from './examples.js';
import { checkDependencies, checkManifest } from './manifest-checks.js';
import { ReleaseDto } from './release.dto.js';
import { toMarkdown, toReport } from './report.js';
import { readSubmission } from './submission.js';

@Injectable()
export class ReleaseReviewer {
  @AgentSkill({
    id: 'review-release',
    name: 'Review a release',
    description: 'Send a package.json and a changelog as data, files or pasted text.',
    tags: ['npm', 'semver', 'changelog'],
    examples: [
      JSON.stringify(FLAWED_RELEASE),
      JSON.stringify(READY_RELEASE),
      'Is my release ready?',
    ],
    outputModes: ['text/markdown', 'application/json'],
  })
  async review(
    @InputData(ReleaseDto, { optional: true }) input: ReleaseDto | undefined,
    @Ctx() context: AgentContext,
    @Reply() response: AgentResponse,
  ) {
    // The state keeps what earlier turns brought, so nothing has to be sent twice.
    const kept = context.state as ReleaseDto;
    const sent = readSubmission(context.parts);
    const manifest = (kept.manifest = input?.manifest ?? sent.manifest ?? kept.manifest);
    const changelog = (kept.changelog = input?.changelog ?? sent.changelog ?? kept.changelog);

    if (!manifest || !changelog) {
      const missing = [
        ...(manifest ? [] : ['the package.json, as valid JSON']),
        ...(changelog ? [] : ['the changelog, with a Markdown heading for each version']),
      ];
      return response.inputRequired(`Please send ${missing.join(', and ')}.`, {
        schema: ReleaseDto,
      });
    }

    await response.working('Checking the manifest');
    const findings = checkManifest(manifest);
    await response.working('Checking the dependencies');
    findings.push(...checkDependencies(manifest));
    await response.working('Checking the changelog');
    findings.push(...checkChangelog(manifest, changelog));

    const report = toReport(manifest, findings);
    await response.artifact({
      name: 'review',
      parts: [
        { text: toMarkdown(report), mediaType: 'text/markdown' },
        { data: report, mediaType: 'application/json' },
      ],
    });
  }
}
