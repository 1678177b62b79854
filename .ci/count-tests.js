// Prints the totals of a jest JSON report, and fails unless every test ran and passed.
import { readFileSync } from 'node:fs';

const report = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const passed = report.numPassedTests;
// A file that cannot load has no tests to count, so it counts as one.
const failed = report.numFailedTests + report.numRuntimeErrorTestSuites;
const skipped = report.numPendingTests + report.numTodoTests;

if (skipped > 0) console.log('CI allows no skipped test.');
console.log(`${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ''}`);
process.exitCode = passed > 0 && failed + skipped === 0 ? 0 : 1;
