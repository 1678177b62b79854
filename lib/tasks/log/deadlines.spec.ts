import { Deadlines } from './deadlines.js';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

it('gives each deadline its whole time, and spares those that are lifted', () => {
  const deadlines = new Deadlines(100);
  const expired = [];
  const set = (name) => deadlines.set(() => expired.push(name));
  const expiredAfter = (ms) => (jest.advanceTimersByTime(ms), expired.splice(0));

  set('lifted')();
  expect(expiredAfter(60)).toEqual([]);
  set('second');
  expect(expiredAfter(60)).toEqual([]);
  set('third');
  expect(expiredAfter(50)).toEqual(['second']);
  expect(expiredAfter(60)).toEqual(['third']);
  set('after a rest');
  expect(expiredAfter(110)).toEqual(['after a rest']);
});
