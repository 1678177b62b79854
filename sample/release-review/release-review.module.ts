import { Module } from '@nestjs/common';
import { A2AModule } from 'a2a-nest';
import { ReleaseReviewer } from './release-reviewer.js';

@Module({
  imports: [
    A2AModule.forRoot({
      card: {
        name: 'Release reviewer',
        description: 'Checks whether an npm package is ready to be released.',
        version: '1.0.0',
      },
      auth: 'none',
      playground: true,
    }),
  ],
  providers: [ReleaseReviewer],
})
export class ReleaseReviewModule {}
